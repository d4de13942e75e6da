Help =
    @智能体 … 直接和某个智能体对话
    /agents 列出所有智能体；/agent 名称 指定由谁在这里回答
    /tasks、/status 和 /usage 查看这个聊天的任务、状态和花费
    /steer 任务编号 内容 给进行中的任务补充要求；/answer 内容 回答智能体的提问
    /stop 停止全部工作，/stop t3 只停止一个任务；/new 停止工作并开始新的对话
    /model 和 /think 选择模型和思考级别；/compact 总结当前对话
    /run 名称 启动工作流；/save 和 /hub 在智能体之间共享文件（详见 /hub help）
    /approve 和 /deny 批准或拒绝等待管理员决定的事项
Unknown = 没有 /{ $name } 这个命令。

## /stop and /new

NothingRunning = 目前没有正在进行的工作。
Stopped = 已停止 { $requests }和 { $tasks }。
NewConversation = 新的对话从这里开始。
StoppedTasks = 已停止 { $tasks }。
RestUnread = 命令后面的内容没有交给智能体，请单独再发一次。

## /agent and /agents

WhoAnswers = 这里由 { $agent } 回答。发送 /agent 名称 可以更换。
Chosen = 从现在起，这里由 { $agent } 回答。
Agent = @{ $agent }{ $here ->
    [true] （在这里回答）
   *[false] {""}
}

## /tasks, /status and /usage

NoTasks = 这个聊天还没有任务。
Status = 这里由 { $agent } 回答{ $model }。进行中：{ $requests }，{ $tasks }。
OnModel = ，使用模型 { $model }
Usage = { $what }：调用模型 { $calls } 次，{ $tokens } 个 token，费用 { $cost }
Quoted = “{ $title }”
Today = 今天所有聊天合计
NothingUsed = 这个聊天还没有产生用量。
