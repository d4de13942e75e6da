//! From the table of routes to a router.
//!
//! axum compiles its services anew for each handler and layer, and clones every layer for every call. So each handler
//! is reduced to a function pointer here, and one [`Endpoint`] type does all that layers would.

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    handler::Handler,
    response::Response,
    routing::{MethodFilter, on},
};
use futures_util::future::BoxFuture;
use utoipa::openapi::{OpenApi, PathItem};

use super::{
    Gateway, PRIVATE, PUBLIC, error,
    guard::{Guard, Ruling},
};

type Handle = fn(Request, Gateway) -> BoxFuture<'static, Response>;
pub(super) type Routes = &'static [Route];

/// A handler, and what its `#[utoipa::path]` says.
pub(super) struct Route {
    pub describe: fn() -> OpenApi,
    pub handle: Handle,
}

/// The [`Routes`] of handlers that have a `#[utoipa::path]`.
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {
        &[$($crate::gateway::route::Route {
            describe: || {
                #[derive(utoipa::OpenApi)]
                #[openapi(paths($handler))]
                struct Described;
                <Described as utoipa::OpenApi>::openapi()
            },
            handle: |request, gateway| axum::handler::Handler::call($handler, request, gateway),
        }),+]
    };
}
pub(super) use routes;

#[derive(Clone)]
struct Endpoint {
    handle: Handle,
    needs_token: bool,
    gateway: Gateway,
    /// None for callers in this process.
    guard: Option<Arc<Guard>>,
}

impl Handler<(), ()> for Endpoint {
    type Future = BoxFuture<'static, Response>;

    fn call(self, request: Request, (): ()) -> Self::Future {
        let Self {
            handle,
            needs_token,
            gateway,
            guard,
        } = self;
        let Ruling { answer, stamp } = guard
            .map(|guard| guard.rule(&gateway, &request, needs_token))
            .unwrap_or_default();
        let response = match answer {
            Some(answer) => Box::pin(std::future::ready(answer)),
            None => handle(request, gateway),
        };
        Box::pin(async move { stamp.apply(error::as_json(response.await).await) })
    }
}

pub(super) fn router(gateway: &Gateway, guard: Option<Arc<Guard>>) -> Router {
    let endpoint = |handle: Handle, needs_token| Endpoint {
        handle,
        needs_token,
        gateway: gateway.clone(),
        guard: guard.clone(),
    };
    let mut router = Router::new().fallback(endpoint(error::no_such_route, true));
    for (table, needs_token) in [(PRIVATE, true), (PUBLIC, false)] {
        for route in table.iter().copied().flatten() {
            for (path, item) in (route.describe)().paths.paths {
                for method in methods(&item) {
                    router = router.route(&path, on(method, endpoint(route.handle, needs_token)));
                }
            }
        }
        // It is given to the paths that have none yet.
        router = router.method_not_allowed_fallback(endpoint(error::no_such_method, needs_token));
    }
    // Without this, axum would make a handler into a service at every call.
    router.with_state(())
}

fn methods(item: &PathItem) -> impl Iterator<Item = MethodFilter> {
    let all = [
        (&item.get, MethodFilter::GET),
        (&item.post, MethodFilter::POST),
        (&item.put, MethodFilter::PUT),
        (&item.patch, MethodFilter::PATCH),
        (&item.delete, MethodFilter::DELETE),
        (&item.head, MethodFilter::HEAD),
        (&item.options, MethodFilter::OPTIONS),
    ];
    all.into_iter()
        .filter_map(|(operation, method)| operation.as_ref().map(|_| method))
}
