// Puts TLS in front of a loopback port, and prints its own. Arguments: key file, certificate file, port.
import { readFileSync } from "node:fs";
import net from "node:net";
import tls from "node:tls";

const [key, cert, port] = process.argv.slice(2);
const options = { key: readFileSync(key), cert: readFileSync(cert), noDelay: true };
const server = tls.createServer(options, (socket) => {
  const upstream = net.connect({ port: Number(port), host: "127.0.0.1", noDelay: true });
  socket.on("error", () => upstream.destroy()).pipe(upstream).pipe(socket);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
