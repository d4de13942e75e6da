Committed = The work of { $id } is on the branch { $branch }: { $files ->
        [one] 1 file
       *[other] { $files } files
    }, +{ $added } -{ $removed }
NotCommitted = The work of { $id } could not be committed: { $why }
LeftOut = { $id } changed files that git would run on your machine, so its branch lacks those changes: { $files }. You can read them in { $kept }.
InSubmodules = { $id } made changes in submodules, which no branch holds. They are kept in { $folders }
Conflicted = { $id } left conflict markers in { $files }
OtherBranches = { $id } left other commits or stashed changes, which are on { $branches }
Merge = merge { $branch } into the branch that is checked out in the project { $project }. This changes the files there.
CannotWork = the project { $project } cannot be worked on: { $why }
NoFolder = { $path } is not a folder. Make it, or correct the project's path
PartOfRepository = { $path } is a part of the repository { $top }. Make that the project's path
Overlaps = { $path } overlaps { $other }. Keep a project apart from the service's files, the workspaces, other projects' repositories and tools.exec.writePaths
NoGit = it is in a git repository, and git is not on the service's PATH. Install git
