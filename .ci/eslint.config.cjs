const js = require('@eslint/js');
const globals = require('globals');

// A .cjs file runs in Node, and a .js file in the console's pages.
module.exports = [
  js.configs.recommended,
  { files: ['**/*.cjs'], languageOptions: { globals: globals.node } },
  { files: ['**/*.js'], languageOptions: { globals: globals.browser } },
];
