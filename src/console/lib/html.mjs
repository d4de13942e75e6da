import htm from "htm";
import { h } from "preact";

/** Templates become elements. A value put into one is always text, never markup. */
export const html = htm.bind(h);

/** As an element's `ref`, scrolls it into view. @param {HTMLElement | null} element */
export const reveal = (element) => queueMicrotask(() => element?.scrollIntoView({ block: "nearest", inline: "nearest" }));
