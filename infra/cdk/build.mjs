// Puts the IAM policies and the packaged function in dist/. The arguments are architectures: x86-64, arm64 or both.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";

const [root, dist] = [join(import.meta.dirname, "../.."), join(import.meta.dirname, "dist")];
cpSync(join(root, "infra/iam"), join(dist, "iam"), { recursive: true });
const build = ["lambda", "build", "--locked", "--profile", "lambda", "--package", "xgsi-processor", "--output-format", "zip"];
for (const architecture of process.argv.length > 2 ? process.argv.slice(2) : ["x86-64"]) {
  const output = [`--${architecture}`, "--lambda-dir", join(dist, architecture)];
  execFileSync("cargo", [...build, ...output], { cwd: root, stdio: ["ignore", "ignore", "inherit"] });
}
