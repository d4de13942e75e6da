import htm from "htm";
import { h } from "preact";

/** Templates become elements. A value put into one is always text, never markup. */
export const html = htm.bind(h);
