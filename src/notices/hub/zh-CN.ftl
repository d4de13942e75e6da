## Files

BadName = “{ $name }”不能用作共享区的文件名：请使用 notes.md 这样不带文件夹的简单名称
NoFile = 共享区中没有文件 { $name }：发送 /hub ls 可以查看现有文件
NoFileNear = 共享区中没有文件 { $name }：你是想找 { $nearest } 吗？
NoBoard = 没有名为“{ $id }”的共享区
NothingToShare = 共享区是空的：发送 /save 文件名 要求，可以把回答存进去
TooLarge = { $what } 有 { $size } KB，上限是 { $limit } KB：{ $advice }
Shared = 要共享的内容
ShortenIt = 请缩短它
NameFewer = 请少选几个文件，例如 /hub 文件名 要求
AskForLess = 请让回答简短一些
Full = 共享区已有 { $limit } 个文件：发送 /hub clear 可以把它们移开
NothingCleared = 没有清空过文件，所以没有可恢复的内容
Unusable = 共享区的文件 { $name } 无法使用：{ $error }

## Commands

Usage =
    /save 文件名 [@智能体] 要求：提问，并把回答存入共享区
    /hub [文件名.md…] [@智能体] 要求：带上这些文件提问，不写文件名则带上全部
    /hub ls（列出）| show 文件名（查看）| clear（清空）| restore（恢复）
    /hub 管道 a → b → c 要求
    /hub 辩论 @正方 @反方 @裁判 [rounds=轮数] 辩题
    /hub 评审 @a[:角度] @b[:角度]… [文件名.md…] 要求
    /hub 接力 @a[:角色] @b[:角色]… [rounds=轮数] 要求
    /hub on 文件名 @智能体 [save=文件名] 要求 | on 文件名 run 工作流 | off 文件名
NameAFile = 请写上文件名。
SayWhatToDo = 请说明要智能体做什么。
NameAWorkflow = 请写上工作流的名称：/hub on 文件名 run 工作流
DebateTakesThree = 辩论需要三个智能体：/hub 辩论 @正方 @反方 @裁判 辩题
NameAgents = 请指定 2 到 { $most } 个智能体。
BadRounds = rounds= 只能是 1 到 { $most } 的数字
