## Files

BadName = "{ $name }" cannot be a hub file's name: use a plain name such as notes.md, with no folder
NoFile = the hub has no file { $name }: /hub ls lists its files
NoFileNear = the hub has no file { $name }: did you mean { $nearest }?
NoBoard = the hub has no board "{ $id }"
NothingToShare = the hub is empty: /save FILE PROMPT puts an answer on it
TooLarge = { $what } holds { $size } KB, and the limit is { $limit } KB: { $advice }
Shared = what you asked to share
ShortenIt = shorten it
NameFewer = name fewer files, as in /hub FILE PROMPT
AskForLess = ask for a shorter answer
Full = the hub already has { $limit } files: /hub clear moves them aside
NothingCleared = nothing has been cleared, so there is nothing to restore
Unusable = the hub's file { $name } cannot be used: { $error }
