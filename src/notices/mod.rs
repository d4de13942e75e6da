//! What the runtime says to people. Each subject is a folder: an enum of its notices, and a Fluent catalogue for each
//! language, in which an entry has the name of its variant and the variant's fields as its arguments.
//!
//! Code passes notices on as values. They become text at the edge, where the reader's language is known. `Display`
//! gives English, for logs, the HTTP API and models.

mod argument;
mod catalogue;
mod language;

pub use argument::Argument;
pub use catalogue::Subject;
pub use language::follow;

pub use crate::domain::{Language, Notice};

/// Declares the enum of a subject, whose catalogues lie beside the calling file.
macro_rules! notices {
    (
        $(#[$doc:meta])*
        pub enum $name:ident {
            $($(#[$about:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?),* $(,)?
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($(#[$about])* $variant $({ $($field: $type),* })?),*
        }

        pub(super) static SUBJECT: $crate::notices::Subject = $crate::notices::Subject::new(
            stringify!($name),
            &[$((stringify!($variant), &[$($(stringify!($field)),*)?])),*],
            [include_str!("en.ftl"), include_str!("zh-CN.ftl")],
        );

        impl From<$name> for $crate::domain::Notice {
            fn from(notice: $name) -> Self {
                match notice {
                    $($name::$variant $({ $($field),* })? => SUBJECT.notice(
                        stringify!($variant),
                        vec![$($((stringify!($field).into(), $crate::notices::Argument::into_notice($field))),*)?],
                    )),*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&$crate::domain::Notice::from(self.clone()), f)
            }
        }
    };
}

macro_rules! subjects {
    ($($folder:ident::$name:ident,)*) => {
        $(
            mod $folder;
            pub use $folder::$name;
        )*

        pub static SUBJECTS: &[&Subject] = &[$(&$folder::SUBJECT),*];
    };
}

subjects! {
    admission::NotAdmitted,
    budgets::BudgetNotice,
    causes::Cause,
    chats::ChatNotice,
    choices::ChoiceNotice,
    commands::CommandNotice,
    files::FileNotice,
    hub::HubNotice,
    models::ModelNotice,
    outages::OutageNotice,
    plans::PlanNotice,
    projects::ProjectNotice,
    questions::QuestionNotice,
    refusals::RefusalNotice,
    requests::RequestNotice,
    runs::RunNotice,
    schedules::ScheduleNotice,
    shell::ShellNotice,
    steering::SteeringNotice,
    tasks::TaskNotice,
    units::Unit,
}
