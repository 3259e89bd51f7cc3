# Thresholds that nobody has approved. `diff`, `evaluate` and `explain` take them as they are.
# To route with them needs the override, and every verdict then says `override_unvalidated`.
#
#   stream-gate filter crawl/ --out trial --policy policies/experiment.yaml --allow-unvalidated-policy
schema_version: 1
approved: false

# stopword_ratio reads this pack's word list. The pack's language is also the target.
langpack: {language_tag: en}

thresholds:
  # A `max` signal is worse when higher. The action defaults to reject.
  - {signal: numbers_ratio, max: 0.15}
  # A `min` signal is worse when lower.
  - {signal: stopword_ratio, min: 0.2, action: quarantine}
  # An interval needs both bounds. This one replaces the too_short and too_long gates.
  - {signal: word_count, min: 80, max: 50000}
