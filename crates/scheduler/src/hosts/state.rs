//! The site as it stands now, for code that only reads it.

use model::Timestamp;

use super::availability::Availability;
use crate::pools::table::ResourcePools;
use crate::site::tables::Site;

#[derive(Clone, Copy)]
pub(crate) struct SiteState<'a> {
    pub site: &'a Site,
    pub pools: &'a ResourcePools,
    pub availability: &'a Availability,
    pub now: Timestamp,
}
