// An OpenID provider that gives JWT access tokens to a few clients: provider.js PORT KEYS

import Provider from "oidc-provider";

const [port, keys] = process.argv.slice(2).map((argument) => JSON.parse(argument));
const scope = "tasks:read tasks:write other";

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  scopes: scope.split(" "),
  clients: ["agent", "bound", "stranger"].map((name) => ({
    client_id: name,
    client_secret: "secret",
    grant_types: ["client_credentials"],
    redirect_uris: [],
    response_types: [],
  })),
  ttl: { ClientCredentials: ({ query }) => Number(query.seconds ?? 600) },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: ({ query }, audience) => ({
        scope,
        audience,
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: query.algorithm ?? "RS256" } },
      }),
    },
  },
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
