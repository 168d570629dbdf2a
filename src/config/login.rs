//! Finds the server that `login` or `logout` names.

use super::gateway;
use super::global::Global;
use super::home::Home;
use super::profile::Profile;
use super::resolve::Selection;
use super::settings::Settings;
use crate::base::Result;

/// Returns the settings for `name`, which is a URL, a profile or a server of the gateway. With
/// `--config`, the gateway's server comes before a profile of the same name.
pub fn login_settings(mut selection: Selection, home: &Home, name: &str) -> Result<Settings> {
    let global = Global::open(home, selection.config.as_deref())?.without_telemetry();
    if name.contains("://") {
        selection.url = Some(name.to_owned());
    } else if (selection.config.is_some() || Profile::path_of(home, name).is_none())
        && selection.server_id.is_none()
        && selection.state_dir.is_none()
        && let Some(settings) = gateway::server_settings(home, &global, name)
    {
        return settings;
    } else {
        selection.profile = Some(name.to_owned());
    }
    selection.settings_with(home, &global, None)
}
