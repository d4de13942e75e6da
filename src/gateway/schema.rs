//! `/openapi.json`.

use utoipa::{
    OpenApi, PartialSchema, ToSchema,
    openapi::{
        self, ObjectBuilder, RefOr, Schema, Type,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{
    ErrorBody, Json, PRIVATE, PUBLIC,
    route::{Routes, routes},
};
use crate::domain::*;

pub(super) const ROUTES: Routes = routes![describe];

#[derive(OpenApi)]
#[openapi(
    info(description = "A failure has a status of 400 or more and an `ErrorBody`."),
    components(schemas(ErrorBody, AgentId, SessionKey, TaskId, RequestId, QuestionId, ScheduleId)),
    security(("token" = []))
)]
struct Preamble;

/// Describes every route.
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, content_type = "application/json")))]
async fn describe() -> Json<openapi::OpenApi> {
    Json(description())
}

fn description() -> openapi::OpenApi {
    let mut description = Preamble::openapi();
    for route in PRIVATE.iter().chain(PUBLIC).copied().flatten() {
        description.merge((route.describe)());
    }
    // OpenAPI has no mark for a parameter that may hold slashes.
    let paths = std::mem::take(&mut description.paths.paths).into_iter();
    description.paths.paths = paths.map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    let components = description.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    description
}

impl PartialSchema for QuestionId {
    fn schema() -> RefOr<Schema> {
        let string = ObjectBuilder::new().schema_type(Type::String);
        string.description(Some("Such as `a12`.")).into()
    }
}

impl ToSchema for QuestionId {
    /// The API calls every question an approval.
    fn name() -> std::borrow::Cow<'static, str> {
        "ApprovalId".into()
    }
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
    QuestionKind: "`approval` of a tool call, a workflow's `gate` or `input`, or an agent's `ask`.",
    ScheduleId: "Such as `s12`.",
    StepState: "`running`, `waiting`, `retrying`, then `completed`, `failed`, `skipped` or `cancelled`.",
    TaskState: "`queued`, `running`, `waiting`, then `completed`, `needs_input`, `out_of_scope`, `failed`, `timed_out` \
                or `cancelled`.",
    TaskKind: "How the task was started, such as `spawn`, `send`, or `run` for a workflow.",
    MarkKind: "`running`, `waiting`, `queued`, `retry`, `restart` or `steered`.",
    OutageCause: "`unavailable`, `rate_limited`, `failing`, `key_refused` or `no_credit`.",
    Verdict: "`approved` or `rejected`.",
    MessageKind: "`user`, `reply` (a model wrote it) or `notice` (the runtime did).",
    PeerKind: "`direct`, `group` or `channel`.",
    Reach: "`team`, `team_group` or `guest`.",
    crate::routing::Tier: "How closely a binding fits, from `peer` to `channel`.",
    Ending: "`answered`, `failed` or `stopped`.",
}
