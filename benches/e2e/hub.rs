//! Each of the hub's chat commands, on a board of 500 files against one of 50.

use crate::{
    Row, Size,
    measure::median_ms,
    support::model::Answer,
    team::{ANSWER, Crew},
};

/// Each with its model calls. A `#` stands for the round.
const COMMANDS: [(&str, usize); 7] = [
    ("/hub ls", 0),
    ("/save new-#.md @writer Add", 1),
    ("/hub note-0.md @reviewer Check", 1),
    ("/hub pipe researcher -> writer -> reviewer Add", 3),
    ("/hub review @writer @reviewer note-0.md Check", 3),
    ("/hub relay writer reviewer rounds=2 Add", 4),
    ("/hub debate @researcher @writer @reviewer Four", 5),
];

pub fn run(size: Size) -> Vec<Row> {
    let files = size.pick(500, 10);
    let (usual, large) = (times(files / 10, size), times(files, size));
    let named = COMMANDS.iter().zip(usual).zip(large);
    named
        .map(|(((command, _), usual), large)| {
            Row::new(
                format!("`{command}`, {files} files (a tenth: {usual:.1} ms)"),
                large,
                "ms",
            )
        })
        .collect()
}

fn times(files: usize, size: Size) -> [f64; COMMANDS.len()] {
    let (crew, rounds) = (Crew::scripted(|_| Some(Answer::text(ANSWER))), size.pick(9, 1));
    for file in 0..files {
        crew.home.write(
            &format!("hub/shared/note-{file}.md"),
            "---\nagent: writer\n---\n\nThe sum is 4.\n",
        );
    }
    let service = crew.home.serve();
    COMMANDS.map(|(command, calls)| {
        let before = crew.model.count();
        let time = median_ms(rounds, |round| {
            _ = service.ask("lab", &command.replace('#', &round.to_string()))
        });
        assert_eq!(crew.model.count() - before, calls * rounds, "{command}");
        time
    })
}
