// Makes tool calls with an official SDK, and prints what came of them: client.js SDK URL TOKEN CALLS
// With the token "oauth" it follows the server's challenge to the issuer, and gets its own.

import * as second from "@modelcontextprotocol/client";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [version, url, token, calls] = process.argv.slice(2);
const sdk = version === "1" ? { Client, StreamableHTTPClientTransport } : second;
const login = { clientId: "agent", clientSecret: "secret", scope: "tasks:write" };
const access =
  token === "oauth"
    ? { authProvider: new ClientCredentialsProvider(login) }
    : { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

const client = new sdk.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const transport = new sdk.StreamableHTTPClientTransport(new URL(url), access);
await client.connect(transport);
// From here on the SDK checks each result against its tool's output schema.
const { tools } = await client.listTools();
const results = [];
for (const [name, parameters] of JSON.parse(calls)) {
  results.push((await client.callTool({ name, arguments: parameters })).structuredContent);
}
const protocol = transport.protocolVersion;
console.log(JSON.stringify({ protocol, tools: tools.map((tool) => tool.name), results }));
await client.close();
