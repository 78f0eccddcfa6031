// The least that a Lambda runtime can be, so that it costs the Node peers as little as possible.
import http from "node:http";

const [host, port] = process.env.AWS_LAMBDA_RUNTIME_API.split(":");
const agent = new http.Agent({ keepAlive: true });

function call(method, path, body) {
  return new Promise((resolve, reject) => {
    const options = { host, port, agent, method, path: `/2018-06-01/runtime/invocation/${path}` };
    const request = http.request(options, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk));
      response.on("end", () => resolve({ headers: response.headers, body: Buffer.concat(chunks) }));
    });
    request.on("error", reject).end(body);
  });
}

/** @param {(event: any) => Promise<unknown>} handler */
export async function serve(handler) {
  for (;;) {
    const { headers, body } = await call("GET", "next");
    await handler(JSON.parse(body.toString()));
    await call("POST", `${headers["lambda-runtime-aws-request-id"]}/response`, '{"batchItemFailures":[]}');
  }
}
