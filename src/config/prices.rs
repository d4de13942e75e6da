//! Prices and context windows from the `genai-prices` catalogue.
//!
//! A model is known by the address that serves it, never by its name alone: the same name may stand for a copy on the
//! user's own machine, or for a reseller's. The catalogue is decoded when a hosted model first needs it.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::Model;
use crate::{domain::Price, heap};

const MILLION: f64 = 1e6;

/// Decoding takes several times the memory of the result.
static CATALOGUE: LazyLock<&Calculator> = LazyLock::new(|| {
    let catalogue = Calculator::bundled();
    heap::return_memory();
    catalogue
});

/// Today's rates for a request of `input` tokens. Some depend on its size, and some on the hour.
pub(super) fn price(model: &Model, input: u64) -> Option<Price> {
    let input = input.max(1) as f64;
    let with = |key, tokens| calculate(model, Usage::from([(UsageKey::INPUT_TOKENS, input), (key, tokens)]));
    let rate = |it: PriceCalculation| it.input_price * MILLION / input;
    let plain = with(UsageKey::OUTPUT_TOKENS, MILLION)?;
    // The catalogue also lists models whose price it does not have.
    if plain.total_price == 0.0 && !model.id.ends_with(":free") {
        return None;
    }
    Some(Price {
        output: plain.output_price,
        input: rate(plain),
        cache_read: rate(with(UsageKey::CACHE_READ_TOKENS, input)?),
        cache_write: rate(with(UsageKey::CACHE_WRITE_TOKENS, input)?),
    })
}

pub(super) fn context_window(model: &Model) -> Option<u64> {
    let found = calculate(model, Usage::new())?;
    let provider = CATALOGUE.providers().find(|it| it.id() == found.provider_id)?;
    provider.models().find(|it| it.id() == found.model_id)?.context_window()
}

fn calculate(model: &Model, usage: Usage) -> Option<PriceCalculation> {
    // The catalogue has only such addresses, so a local server never loads it.
    let url = Some(&model.provider.base_url).filter(|url| url.starts_with("https://"))?;
    let request = PriceRequest::new(model.id.trim_start_matches("models/"), &usage).with_provider_api_url(url);
    CATALOGUE.calculate(&request).ok()
}
