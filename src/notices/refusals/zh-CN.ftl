## Agents

NoSuchAgentNear = 没有名为“{ $name }”的智能体：你是想找“{ $nearest }”吗？
NoSuchAgentAmong = 没有名为“{ $name }”的智能体，现有的是 { $agents }
UnknownAgent = 没有名为“{ $name }”的智能体。
DidYouMean = 你是想找“{ $agent }”吗？
Spawn = { $from } 不能给 { $to } 派任务：它的 subagents.allowAgents 中没有 { $to }。
SendingOff = 智能体之间不能互发消息：tools.agentToAgent.enabled 没有设为 true。
Send = 不能发送这条消息：tools.agentToAgent.allow 中没有 { $agent }。
Address = 在这里不能直接找 { $to }：它不在 { $bound } 的 subagents.allowAgents 中。
AllowedNobody = 没有可选的智能体。
Allowed = 可选的有：{ $agents }。
AllowedAndMore = 可选的有：{ $agents }，另有 { $more } 个。

## Tools and skills

Tool = { $agent } 不能使用工具 { $tool }：{ $rule }。
Skill = { $agent } 不能使用技能 { $skill }：{ $rule }。
DeniedBy = 它被 { $key } 禁用了
NotIn = 它不在 { $key } 中
MayUseIt = { $agent } 可以使用它。
NobodyMayUseIt = 其他智能体也都不能使用它。
Guest = 为访客工作时，任何智能体都不能使用{ $what }。管理员把“{ $name }”加入 tools.guests.allow 即可允许。
TheTool = 工具 { $name }
TheOutsideAgent = 外部智能体 { $name }
TheSkillKeys = 技能 { $name } 的密钥
