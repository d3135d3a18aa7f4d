"""The networks themselves, in torch. They are loaded only when the cache lacks something."""
