name: ship
description: Build a feature, rework it until it is approved, then test it.
args:
  feature:
    default: a sign-in page
steps:
  - id: build
    loop: { max: 3, until: $review.status == approved }
    steps:
      - id: code
        agent: developer
        task: Build ${feature}, and mend whatever a review has found.
      - id: review
        agent: reviewer
        task: Review the change.
  - id: test
    agent: tester
    task: Test the approved change.
