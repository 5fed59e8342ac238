import { createRequire } from "node:module";

// The linters are installed with the real-programs suite.
const require = createRequire(new URL("../tests/real/", import.meta.url));
const { configs } = require("@eslint/js");
const globals = require("globals");

const browserCode = ["src/**"];

export default [
  configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.{js,jsx}"], languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } } },
  { files: browserCode.map((it) => `${it}/*.js`), languageOptions: { globals: globals.browser } },
  { ignores: browserCode, languageOptions: { globals: globals.node } },
];
