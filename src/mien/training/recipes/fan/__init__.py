"""FAN, feature adaptation and face normalization (Yin, Tai, Huang and Liu, ACCV 2020): one file a stage."""
