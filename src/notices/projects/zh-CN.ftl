Committed = { $id } 的改动已提交到分支 { $branch }：{ $files } 个文件，+{ $added } -{ $removed }
NotCommitted = { $id } 的改动未能提交：{ $why }
LeftOut = { $id } 改动了会被 git 在你的电脑上运行的文件，这些改动已被丢弃：{ $files }
CannotWork = 无法在项目 { $project } 中工作：{ $why }
NoFolder = { $path } 不是文件夹。请创建它，或改正项目的 path
PartOfRepository = { $path } 是仓库 { $top } 的一部分。请把项目的 path 改为该仓库
Overlaps = { $path } 与 { $other } 重叠。项目应与服务自己的文件、各工作区和 tools.exec.writePaths 分开
NoGit = 它在 git 仓库中，但服务的 PATH 里没有 git。请安装 git
