// A question that only a person may answer.
import { path, send } from "../lib/api.mjs";
import { on, useData } from "../lib/data.mjs";
import { html } from "../lib/html.mjs";
import { to } from "../lib/router.mjs";
import { useTeam } from "../lib/team.mjs";
import { t } from "../lib/words.mjs";
import { AgentName } from "./agent.mjs";
import { Action, Field, Form } from "./controls.mjs";
import { Ago, loaded } from "./layout.mjs";
import { Code } from "./markdown.mjs";

/** Not as Markdown, which would drop a command's `*` or `\`, and hide whatever looks like a link's address.
 * @param {string} question */
function exactly(question) {
  const [, words = question, , script] = /^(.*)\n(`{3,})\n([\s\S]*)\n\2$/.exec(question) ?? [];
  return html`<div class="prose"><p class="verbatim">${words}</p>${script !== undefined && html`<${Code} text=${script} />`}</div>`;
}

/** @param {{approval: ApprovalView, gate?: Gate | null}} props */
function Question({ approval: { id, question }, gate }) {
  const deny = html`<${Action} run=${() => send(path`/approvals/${id}/deny`)}>${t("Deny")}<//>`;
  const answer = (/** @type {Record<string, string>} */ { response, by }) =>
    send(path`/approvals/${id}/answer`, { approved: true, by, response: response && JSON.parse(response) });
  const asksMore = gate?.responseSchema || gate?.requiredApprover;
  return html`
    <div class="question">${exactly(question)}</div>
    ${asksMore ? html`
      <${Form} run=${answer} submit=${gate.responseSchema ? t("Answer") : t("Approve")} more=${deny}>
        ${gate.responseSchema && html`
          <${Code} label="JSON Schema" text=${JSON.stringify(gate.responseSchema)} />
          <${Field} label=${t("Your answer, as JSON")}>
            <textarea name="response" class="mono" rows="3" required defaultValue=${JSON.stringify(gate.defaults ?? {})} />
          <//>`}
        ${gate.requiredApprover && html`<${Field} label=${t("Approver")}><input name="by" required /><//>`}
      <//>` : html`
      <div class="row">
        <${Action} look="primary" run=${() => send(path`/approvals/${id}/approve`)}>${t("Approve")}<//>${deny}
      </div>`}`;
}

/** An agent's own question, which takes one of its options or any words. @param {{approval: ApprovalView}} props */
function AgentQuestion({ approval: { id, question, options } }) {
  const answer = (/** @type {string} */ response) => send(path`/approvals/${id}/answer`, { response });
  const decline = html`<${Action} run=${() => send(path`/approvals/${id}/deny`)}>${t("Do not answer")}<//>`;
  return html`
    <div class="question">${exactly(question)}</div>
    ${options.length > 0 && html`
      <div class="row options">${options.map((option) => html`<${Action} run=${() => answer(option)}>${option}<//>`)}</div>`}
    <${Form} run=${(/** @type {Record<string, string>} */ { response }) => answer(response)} submit=${t("Answer")} more=${decline}>
      <${Field} label=${t("Your answer")}><textarea name="response" rows="2" required /><//>
    <//>`;
}

/** A workflow may ask for more than a yes. @param {{approval: ApprovalView, run: string}} props */
function RunQuestion({ approval, run }) {
  /** @type {Answered<RunView>} */
  const answer = useData(path`/runs/${run}`, on("approval"));
  const gate = answer.data?.waitsFor.find((wait) => wait.approvalId === approval.id)?.question;
  return loaded(answer, () => html`<${Question} approval=${approval} gate=${gate} />`);
}

/** The open approvals that `where` picks. @param {{where?: (approval: ApprovalView) => boolean}} props */
export function Approvals({ where = () => true }) {
  const { approvals, open } = useTeam();
  return approvals.filter(where).map((approval) => {
    const { id, taskId, requestId } = approval;
    const isRun = open.some((task) => task.id === taskId && task.kind === "run");
    const asks = approval.kind === "ask";
    return html`
      <article class="approval" key=${id} aria-label=${asks ? t("Question {id}", { id }) : t("Approval {id}", { id })}>
        <header class="row">
          <strong><${AgentName} id=${approval.agentId} /></strong>
          <span class="grow clip">${asks ? t("has a question") : t("needs your approval")}</span>
          <a class="id" href=${taskId ? to(isRun ? "runs" : "tasks", taskId) : to("requests", requestId)}>
            ${taskId ?? requestId}
          </a>
          <span class="muted"><${Ago} at=${approval.askedAt} /></span>
        </header>
        ${isRun ? html`<${RunQuestion} approval=${approval} run=${taskId} />` : html`<${asks ? AgentQuestion : Question} approval=${approval} />`}
      </article>`;
  });
}
