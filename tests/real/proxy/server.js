// A server with one route for each thing that a proxy can get wrong.
import { createServer } from "node:http";

const streams = new Set();
const routes = {
  "/headers": (request, response) => {
    response.end(JSON.stringify({ ...request.headers, port: request.socket.remotePort }));
  },
  "/echo": (request, response) => request.pipe(response),
  "/events": (_, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" }).write("data: open\n\n");
    streams.add(response);
    response.on("close", () => streams.delete(response));
  },
  "/publish": (_, response) => {
    for (const stream of streams) stream.write("data: news\n\n");
    response.end(String(streams.size));
  },
  "/": (_, response) => response.setHeader("content-type", "text/html").end("<h1>Shop</h1>"),
};

const server = createServer((request, response) => {
  (routes[request.url] ?? routes["/"])(request, response);
});
// An idle connection then ends only if the proxy closes it.
server.keepAliveTimeout = 0;
server.listen(process.env.PORT, "::1");
