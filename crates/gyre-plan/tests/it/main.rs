mod helix;
