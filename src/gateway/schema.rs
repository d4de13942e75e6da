//! What the API's description says apart from its routes.

use utoipa::{
    OpenApi, PartialSchema, ToSchema,
    openapi::{
        self, ObjectBuilder, RefOr, Schema, Type,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::ErrorBody;
use crate::domain::*;

#[derive(OpenApi)]
#[openapi(
    info(description = "A failure has a status of 400 or more and an `ErrorBody`."),
    components(schemas(ErrorBody, AgentId, SessionKey, TaskId, RequestId, ApprovalId, ScheduleId)),
    security(("token" = []))
)]
struct Preamble;

pub(super) fn preamble() -> openapi::OpenApi {
    let mut description = Preamble::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    description
}

/// The domain's ids and states are strings on the wire.
macro_rules! strings {
    ($($kind:ty: $about:literal),+ $(,)?) => {$(
        impl PartialSchema for $kind {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type(Type::String).description(Some($about)).into()
            }
        }

        impl ToSchema for $kind {}
    )+};
}

strings! {
    AgentId: "An agent's id in the config.",
    SessionKey: "Such as `agent:main:web:group:general`.",
    TaskId: "Such as `t12`.",
    RequestId: "Such as `r12`.",
    ApprovalId: "Such as `a12`.",
    ScheduleId: "Such as `s12`.",
    StepState: "`running`, `waiting`, `retrying`, then `completed`, `failed`, `skipped` or `cancelled`.",
    TaskState: "`queued`, `running`, `waiting`, then `completed`, `needs_input`, `out_of_scope`, `failed`, `timed_out` \
                or `cancelled`.",
    TaskKind: "How the task was started, such as `spawn`, `send`, or `run` for a workflow.",
    MarkKind: "`running`, `waiting`, `queued`, `retry` or `restart`.",
    Verdict: "`approved` or `rejected`.",
    MessageKind: "`user`, `reply` (a model wrote it) or `notice` (the runtime did).",
    PeerKind: "`direct`, `group` or `channel`.",
    Reach: "`team`, `team_group` or `guest`.",
    crate::routing::Tier: "How closely a binding fits, from `peer` to `channel`.",
    Ending: "`answered`, `failed` or `stopped`.",
}
