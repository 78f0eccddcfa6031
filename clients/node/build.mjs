// Builds the native half for this machine, and puts it in dist/ beside any that were built elsewhere.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";

const folder = import.meta.dirname;
const options = ["--locked", "--profile", "binding", "--package", "xgsi-node", "--message-format", "json-render-diagnostics"];
// A release links with Zig, against a glibc that is no newer than Lambda's.
const target = process.env.XGSI_ZIG_TARGET;
const command = target ? ["zigbuild", "--target", `${target}.2.28`] : ["build"];
const output = execFileSync("cargo", [...command, ...options], { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
const messages = output.toString().trim().split("\n").map((line) => JSON.parse(line));
const library = messages.findLast((message) => message.target?.name === "xgsi_node").filenames[0];
mkdirSync(join(folder, "dist/native"), { recursive: true });
copyFileSync(library, join(folder, `dist/native/${process.platform}-${process.arch}.node`));
