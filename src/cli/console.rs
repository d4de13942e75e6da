//! `console`

use super::{Context, Result};
use crate::gateway::sign_in::SignInLink;

pub async fn run(cx: &Context) -> Result {
    let link: SignInLink = cx.post(SignInLink::PATH, &()).await?;
    cx.show(&link, |link| link.url.clone())
}
