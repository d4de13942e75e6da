// What a person chooses for this browser.
import { stored } from "./cell.mjs";

export const language = stored("language", navigator.language.startsWith("zh") ? "zh-CN" : "en");
export const theme = stored("theme", "system");
export const myName = stored("name", "operator");
export const lastRoom = stored("room", "general");

language.watch((tag) => document.documentElement.setAttribute("lang", tag));
theme.watch((name) => document.documentElement.setAttribute("data-theme", name));
