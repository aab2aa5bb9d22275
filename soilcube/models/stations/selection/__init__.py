"""Which stretches of a probe record can be trusted. No reading is ever altered."""
