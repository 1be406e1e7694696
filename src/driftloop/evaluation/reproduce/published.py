"""The figures that the two papers print.

Jia, Koh and Dobbie. Volatility adaptive classifier system.
Shan, Liu, Chu, Dai and Liu. Online active learning with drifted data streams using paired
ensemble framework.
"""

# VACS, Tables 1, 4 and 6: Acc %, dAcc %, mean bytes, peak bytes and seconds, by stream.
VACS_PERFORMANCE: dict[str, dict[str, tuple[float | None, ...]]] = {
    "tree:layout=balanced": {
        "VACS": (84.86, 81.2, 413_179, 2_200_814, 230.31),
        "VFDT-ADWIN": (83.5, 78.85, 275_670, 2_068_718, 123.72),
        "HAT": (85.77, 81.8, 775_754, 5_139_418, 364.69),
    },
    "tree:layout=low": {
        "VACS": (86.71, 81.85, 515_456, 2_372_156, 190.78),
        "VFDT-ADWIN": (85.62, 79.45, 392_995, 2_274_702, 126.31),
        "HAT": (87.68, 82.35, 1_115_475, 5_754_436, 392.04),
    },
    "tree:layout=high": {
        "VACS": (83.43, 80.9, 338_392, 2_108_248, 256.93),
        "VFDT-ADWIN": (81.78, 78.85, 194_866, 1_987_230, 116.47),
        "HAT": (84.06, 81.3, 520_138, 4_763_293, 333.41),
    },
    "sea:layout=balanced": {
        "VACS": (92.14, 90.85, 173_849, 572_070, 127.33),
        "VFDT-ADWIN": (92.09, 90.85, 56_843, 186_323, 64.33),
        "HAT": (92.2, 90.85, 161_413, 666_700, 188.22),
    },
    "sea:layout=low": {
        "VACS": (92.62, 90.9, 172_857, 576_905, 105.41),
        "VFDT-ADWIN": (92.52, 90.8, 63_693, 177_404, 65.06),
        "HAT": (92.66, 90.9, 201_209, 688_492, 209.84),
    },
    "sea:layout=high": {
        "VACS": (91.69, 90.75, 163_834, 532_900, 143.82),
        "VFDT-ADWIN": (91.67, 90.65, 41_674, 175_032, 62.41),
        "HAT": (91.71, 90.75, 112_875, 637_625, 171.86),
    },
    "poker": {
        "VACS": (72.0, None, 124_684, 163_392, 4.29),
        "VFDT-ADWIN": (69.68, None, 28_677, 40_192, 2.36),
        "HAT": (66.42, None, 23_742, 83_600, 5.12),
    },
    "covtype": {
        "VACS": (82.14, None, 176_295, 357_528, 11.62),
        "VFDT-ADWIN": (81.77, None, 67_016, 131_256, 5.94),
        "HAT": (81.42, None, 98_633, 304_024, 14.37),
    },
    "airlines": {
        "VACS": (64.98, None, 2_642_423, 10_468_520, 10.14),
        "VFDT-ADWIN": (65.28, None, 1_832_278, 7_855_680, 9.05),
        "HAT": (63.37, None, 7_024_953, 13_914_984, 15.82),
    },
}

# VACS, Tables 2 and 5: PICEC %, and the % of rows served by the low and the high learner.
VACS_SWITCHING = {
    "tree:layout=balanced": (89, 52, 48),
    "tree:layout=low": (94, 72, 28),
    "tree:layout=high": (88, 37, 63),
    "sea:layout=balanced": (90, 49, 51),
    "sea:layout=low": (94, 71, 29),
    "sea:layout=high": (91, 33, 67),
}

# VACS, Table 3: PICEC % by T.
VACS_WINDOWS = {30_000: 50, 100_000: 88, 300_000: 89, 3_000_000: 29}

# OnPEAL, Table 2: accuracy % and labelled % at each W.
ONPEAL_CHUNKS = range(100, 501, 50)
ONPEAL_ACCURACY = {
    "airlines": (69.232, 69.332, 69.415, 69.463, 69.429, 69.451, 69.474, 69.491, 69.476),
    "covtype": (85.239, 86.055, 86.001, 85.958, 85.713, 85.608, 85.224, 84.975, 84.8),
    "electricity": (85.748, 84.7, 84.012, 83.712, 83.294, 83.482, 82.483, 82.33, 82.285),
    "nslkdd": (96.65, 96.569, 96.545, 96.576, 96.895, 96.72, 96.789, 96.615, 96.762),
}
ONPEAL_LABELLED = {
    "airlines": (54.738, 50.924, 48.371, 46.511, 45.102, 44.024, 43.099, 42.33, 41.705),
    "covtype": (35.797, 35.956, 36.009, 36.014, 35.979, 35.94, 35.922, 35.884, 35.897),
    "electricity": (41.121, 40.759, 40.167, 39.867, 39.467, 39.017, 38.736, 38.301, 38.258),
    "nslkdd": (36.679, 36.539, 36.466, 36.308, 36.185, 36.063, 35.992, 35.945, 35.87),
}

DATASET_TITLES = {
    "electricity": "Electricity",
    "poker": "Poker",
    "covtype": "Covertype",
    "nslkdd": "NSL-KDD",
    "airlines": "Airlines",
}
