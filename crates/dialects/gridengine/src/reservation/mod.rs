//! Advance reservations: `qrsub`, `qrstat` and `qrdel`.

pub mod qrdel;
pub mod qrstat;
pub mod qrsub;

use model::Name;
use model::pattern::Pattern;
use model::reservation::Reservation;

fn is_owned_by(reservation: &Reservation, users: &[Name]) -> bool {
    users.iter().any(|user| Pattern::lenient(user).matches(&reservation.owner.user))
}
