//! Prefers the cheapest nodes, by a feed that may change each minute: `heddle plugin data set prices FILE`. Each line of
//! the file is a place and its price, such as `/rack1 0.12`. A place is a host, the value of an attribute, or a rack.

use std::collections::BTreeMap;

use heddle_plugin_sdk::fit::{Ask, Fact, Fit, Node, Verdict};
use heddle_plugin_sdk::site::Data;
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

pub struct PriceFeed {
    prices: Data<BTreeMap<String, f64>>,
    max_price: Option<f64>,
}

fn parse(feed: &str) -> BTreeMap<String, f64> {
    let lines = feed.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
    let prices = lines.filter_map(|(place, price)| Some((place.to_owned(), price.trim().parse::<f64>().ok()?)));
    prices.filter(|(_, price)| price.is_finite()).collect()
}

impl Plugin for PriceFeed {
    const SUMMARY: &str = "Prefers the cheapest nodes, and vetoes those above a price";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let prices = Data::new(settings.text("data").unwrap_or("prices"), parse);
        Ok(PriceFeed { prices, max_price: settings.parse("max-price")? })
    }
}

impl Fit for PriceFeed {
    fn reads(&self) -> Vec<Fact> {
        Vec::new()
    }

    fn judge(&mut self, _: Time, _: &Ask, node: &Node) -> Verdict {
        let values = node.attributes.iter().map(|attribute| &attribute.value);
        let mut places = [&node.host].into_iter().chain(values).chain([&node.rack]);
        let price = self.prices.get().and_then(|prices| places.find_map(|place| prices.get(place)));
        match (price, self.max_price) {
            (Some(&price), Some(most)) if price > most => {
                Verdict::veto(format!("its price of {price} is above {most}"))
            }
            (Some(price), _) => Verdict::score((-price * 1000.0).round() as i64),
            // A node with no price comes last, so a feed that is missing stops nothing.
            (None, _) => Verdict::score(-1_000_000_000),
        }
    }
}

heddle_plugin_sdk::export!(fit PriceFeed);
