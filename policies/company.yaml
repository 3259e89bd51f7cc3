# For a company's own documents: a drive, a wiki, tickets and mail, in any language. Run the gate
# after parsing and before chunking.
#
#   stream-gate filter drive/ tickets.jsonl --out routed --policy policies/company.yaml
gates:
  # A ticket or a slide can state a fact in a few words.
  too_short: {min_word_count: 5}
  off_target_language: {target_languages: any}
  # Tables, slides and mixed languages make detection uncertain, which says nothing about quality.
  low_language_confidence: {penalty: 0}
  # People paste the error pages that they saw into tickets.
  blocked_page: {action: flag}
