// Both packages are found through NODE_PATH, as nothing is installed in the repository.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [{ ...js.configs.recommended, files: ["**/*.js"], languageOptions: { globals: globals.browser } }];
