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
