## Agents

NoSuchAgentNear = there is no agent "{ $name }": did you mean "{ $nearest }"?
NoSuchAgentAmong = there is no agent "{ $name }": the agents are { $agents }
UnknownAgent = There is no agent "{ $name }".
DidYouMean = Did you mean "{ $agent }"?
Spawn = { $from } is not allowed to spawn { $to }: its subagents.allowAgents does not list it.
SendingOff = Messages between agents are not allowed: tools.agentToAgent.enabled is not true.
Send = The message is not allowed: tools.agentToAgent.allow does not list { $agent }.
Address = { $to } cannot be addressed here: it is not in the subagents.allowAgents of { $bound }.
AllowedNobody = Allowed: nobody.
Allowed = Allowed: { $agents }.
AllowedAndMore = Allowed: { $agents } and { $more } more.

## Tools and skills

Tool = { $agent } is not allowed to use the tool { $tool }: { $rule }.
Skill = { $agent } is not allowed to use the skill { $skill }: { $rule }.
DeniedBy = it is denied by { $key }
NotIn = it is not in { $key }
MayUseIt = { $agent } may use it.
NobodyMayUseIt = No other agent may use it.
Guest = Work for a guest may not use { $what }, whichever agent does it. An operator can allow that by adding "{ $name }" to tools.guests.allow.
TheTool = the tool { $name }
TheOutsideAgent = the outside agent { $name }
TheSkillKeys = the keys of the skill { $name }
