// Written by torchmatrix.
// The pages read without this. It adds the picker, the filters, the copy buttons and the arrow keys.
"use strict";
document.documentElement.classList.add("js");

const ROOT = new URL(".", document.currentScript.src);
const findOne = (selector, within = document) => within.querySelector(selector);
const findAll = (selector, within = document) => [...within.querySelectorAll(selector)];
const escaped = (text) => text.replace(/[^\w]/g, "\\$&"); // for a regular expression
const announce = (text) => (findOne("#announcer").textContent = text);

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The text as children, with what stands between backticks as code.
const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", {}, part) : part));
