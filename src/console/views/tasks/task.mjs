// One task: its brief, its report and every step between them.
import { useState } from "preact/hooks";
import { path } from "../../lib/api.mjs";
import { useData } from "../../lib/data.mjs";
import { html } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { isOpen } from "../../lib/team.mjs";
import { compact, cost, count, exactClock, moment, t } from "../../lib/words.mjs";
import { AgentLink } from "../../parts/agent.mjs";
import { Approvals } from "../../parts/approval.mjs";
import { Files } from "../../parts/files.mjs";
import { Facts, Note, Page, Section, loaded } from "../../parts/layout.mjs";
import { Code, Markdown } from "../../parts/markdown.mjs";
import { State, toneOf, waitingFor, wordFor } from "../../parts/state.mjs";
import { Steer } from "../../parts/steer.mjs";
import { Elapsed, TaskAction } from "../../parts/task.mjs";
import { Transcript } from "../../parts/transcript.mjs";

/** @param {Phrase} title @param {string[]} items */
const listed = (title, items) => items.length > 0 && html`
  <div class="prose"><h3>${t(title)}</h3><ul>${items.map((item) => html`<li class="verbatim">${item}</li>`)}</ul></div>`;

/** @param {{report: ReportView}} props */
const Report = ({ report }) => html`
  <${Section} title=${t("Report")} aside=${report.verdict && html`<${State} state=${report.verdict} />`}>
    <div class="card padded stack">
      <${Markdown} text=${report.summary} />
      ${report.notes && html`<${Markdown} text=${report.notes} />`}
      <${Files} files=${report.artifacts} />
      ${listed("Missing", report.missing)}${listed("Anomalies", report.anomalies)}${listed("Evidence", report.evidence)}
      ${report.stats != null && html`<${Code} label=${t("Statistics")} text=${JSON.stringify(report.stats, null, 2)} />`}
    </div>
  <//>`;

/** What its result had to pass, and how each try went.
 * @param {{task: TaskView}} props */
const Acceptance = ({ task: { check, review } }) => html`
  ${check && html`
    <${Section} title=${t("Check")} aside=${check.passed && html`<${State} state="checked" />`}>
      <div class="card padded stack">
        <${Code} label=${t("Command")} text=${check.command} />
        ${check.runs.map((run) => html`
          <${Code} label=${`${wordFor(run.passed ? "checked" : "failed")} · ${exactClock(run.at)}`} text=${run.output} />`)}
      </div>
    <//>`}
  ${review && html`
    <${Section} title=${t("Review")} aside=${html`<${AgentLink} id=${review.agentId} />`}>
      ${review.rounds.map((round) => html`
        <div class="card padded stack">
          <div class="row">${taskLink(round.taskId)}<${State} state=${round.verdict} /></div>
          <${Markdown} text=${round.summary} />
        </div>`)}
    <//>`}`;

/** What git says that it has left in its project.
 * @param {{changes: ChangesView}} props */
const Changes = ({ changes }) => html`
  <${Section} title=${t("Changes")}>
    <div class="card padded stack">
      ${changes.error && html`<${Note} tone="bad">${changes.error}<//>`}
      ${changes.branch && html`<${Code} label=${t("Branch")} text=${changes.branch} />`}
      ${changes.branch && html`<${Code} text=${changes.diff.files.map((file) => `${file.path} ${lines(file)}`).join("\n")}
        label=${`${t("Files")} ${changes.diff.fileCount} · ${lines(changes.diff)}`} />`}
      ${!changes.changed && !changes.error && html`<p class="muted">${t("This task committed nothing.")}</p>`}
      ${listed("Not merged into it", changes.unmerged)}${listed("Conflict markers are left in", changes.conflicted)}
      ${listed("Left out, since git would run them", changes.leftOut)}
      ${changes.leftOutIn && html`<${Code} label=${t("With what was left out")} text=${changes.leftOutIn} />`}
      ${listed("Changes in submodules, on no branch", changes.changedSubmodules)}
      ${listed("Other commits and stashes", changes.otherBranches)}
    </div>
  <//>`;

/** @param {{added: number, removed: number}} change */
const lines = ({ added, removed }) => `+${added} -${removed}`;

/** @param {string | null} id */
const taskLink = (id) => id && html`<a href=${to("tasks", id)}>${id}</a>`;

/** @param {{task: TaskView}} props */
const Details = ({ task }) => html`
  <${Section} title=${t("Details")}>
    <div class="card padded">
      <${Facts} facts=${[
        [t("Agent"), html`<${AgentLink} id=${task.agentId} />`],
        [t("Asked by"), html`<${AgentLink} id=${task.requesterId} />`],
        [t("Part of"), taskLink(task.parentId)],
        [t("Retry of"), taskLink(task.retryOf)],
        [t("After"), task.after.length > 0 ? task.after.map((id) => html`${taskLink(id)} `) : null],
        [t("Replaced by"), taskLink(task.replacedBy)],
        [t("Review of"), taskLink(task.reviewOf)],
        [t("Project"), task.project?.name],
        [t("Time"), html`<${Elapsed} task=${task} />`],
        [t("Model calls"), count(task.usage.calls)],
        [t("Tokens"), compact(task.usage.tokens)],
        [t("Cost"), cost(task.usage)],
      ]} />
    </div>
  <//>
  <${Section} title=${t("History")}>
    <ol class="card padded history">
      ${[{ kind: "queued", at: task.createdAt, note: "" }, ...task.timeline, ...(task.endedAt ? [{ kind: task.state, at: task.endedAt, note: "" }] : [])]
        .map(({ kind, at, note }) => html`
          <li>
            <div class="row">
              <i class="dot still ${toneOf(kind)}" /><span class="grow">${wordFor(kind)}</span>
              <time class="muted" title=${moment(at)}>${exactClock(at)}</time>
            </div>
            ${note && html`<p class="muted">${note}</p>`}
          </li>`)}
    </ol>
  <//>`;

/** @param {{id: string}} props */
export function Task({ id }) {
  const [live, setLive] = useState(false);
  /** @type {Answered<TaskView>} */
  const answer = useData(path`/tasks/${id}`, (event) => event.type === "task" && event.task.id === id, live ? 2000 : 0);
  setLive(Boolean(answer.data && isOpen(answer.data)));
  return loaded(answer, (task) => html`
    <${Page} title=${task.title} back=${to("tasks")}
      about=${html`<${State} state=${task.state} /><span class="id">${id}</span><span>${moment(task.createdAt)}</span>`}
      actions=${html`<a class="button" href=${to("requests", task.requestId)}>${t("Timeline")}</a><${TaskAction} task=${task} follow />`}>
      ${task.waitingOn && html`<${Note}>${waitingFor(task.waitingOn)}<//>`}
      <${Approvals} where=${(/** @type {ApprovalView} */ it) => it.taskId === id} />
      <div class="columns">
        <div>
          ${task.report && html`<${Report} report=${task.report} />`}
          ${task.project?.changes?.inRepository && html`<${Changes} changes=${task.project.changes} />`}
          <${Acceptance} task=${task} />
          ${task.late && html`
            <${Note}>${t("An answer came after the task had ended:")}<${Markdown} text=${task.late} /><//>`}
          <${Section} title=${t("Brief")}>
            <div class="card padded"><${Markdown} text=${task.task} /><${Files} files=${task.files} /></div>
          <//>
          ${isOpen(task) && (task.kind === "spawn" || task.kind === "send") && html`<${Steer} task=${task} />`}
          <${Section} title=${t("Transcript")}><${Transcript} session=${task.sessionKey} live=${live} /><//>
        </div>
        <div><${Details} task=${task} /></div>
      </div>
    <//>`);
}
