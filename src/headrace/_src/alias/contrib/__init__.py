"""The parts of TF1's `contrib` that packages use most."""
