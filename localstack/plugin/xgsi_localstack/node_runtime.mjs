// Stands in for Lambda's Node runtime, for a handler in a .cjs file.
import { createRequire } from "node:module";
import { resolve } from "node:path";

const [file, name] = process.env._HANDLER.split(".");
const handler = createRequire(import.meta.url)(resolve(`${file}.cjs`))[name];
const invocations = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;
for (;;) {
  const next = await fetch(`${invocations}/next`);
  const [outcome, answer] = await handler(await next.json()).then(
    (result) => ["response", result],
    (error) => ["error", { errorType: error.name, errorMessage: error.message }],
  );
  const id = next.headers.get("lambda-runtime-aws-request-id");
  await fetch(`${invocations}/${id}/${outcome}`, { method: "POST", body: JSON.stringify(answer) });
}
