// Adds a token for a client that cannot send one, and changes nothing else: proxy.js FROM TO TOKEN

import { createServer, request } from "node:http";

const [from, to, token] = process.argv.slice(2);

createServer((asked, answer) => {
  const headers = { ...asked.headers, authorization: `Bearer ${token}` };
  const options = { host: "127.0.0.1", port: to, method: asked.method, path: asked.url, headers };
  asked.pipe(request(options, (reply) => reply.pipe(answer.writeHead(reply.statusCode, reply.headers))));
}).listen(from, "127.0.0.1", () => console.log("listening"));
