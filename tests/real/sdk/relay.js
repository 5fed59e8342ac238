// Lends the official TypeScript client to a test: one JSON line in for each call, one out.
// The first line out describes the connection.
//
// Usage: node relay.js v1|legacy|auto PROGRAM ARGUMENT...

import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as TransportV1 } from "@modelcontextprotocol/sdk/client/stdio.js";

const [mode, command, ...args] = process.argv.slice(2);
const identity = { name: "test", version: "1" };
const server = { command, args, env: process.env };

async function connectV1() {
  const client = new ClientV1(identity);
  const transport = new TransportV1(server);
  let protocol;
  transport.setProtocolVersion = (negotiated) => (protocol = negotiated);
  await client.connect(transport);
  return { client, protocol, call: (call, options) => client.callTool(call, undefined, options) };
}

async function connect() {
  const client = new Client(identity, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport(server));
  const protocol = client.getNegotiatedProtocolVersion();
  return { client, protocol, call: (call, options) => client.callTool(call, options) };
}

const { client, protocol, call } = await (mode === "v1" ? connectV1() : connect());
// From now on the client checks each result against its tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ protocol, tools, instructions: client.getInstructions() }));

for await (const line of createInterface({ input: process.stdin })) {
  const progress = [];
  const onprogress = ({ message }) => progress.push(message);
  const result = await call(JSON.parse(line), { onprogress, timeout: 180_000 });
  console.log(JSON.stringify({ result, progress }));
}
await client.close();
