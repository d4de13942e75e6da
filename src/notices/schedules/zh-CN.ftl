Problem = 定时任务 { $id }（{ $name }）：{ $problem }。
Skipped = 本次没有执行：{ $why }
StillRunning = 上一次运行 { $run } 仍在{ $state }
NoLongerAllowed = { $who } 已无权发起它：{ $why }
NoTeamChat = 这里不是团队聊天
TooMany = 已有 { $limit } 个定时任务，请先删除一个
Unknown = 没有定时任务 { $id }
NoNextSlot = 无法确定下一次执行的时间（{ $why }）
