"""The record of a search, for people: a finding, a chart, and one offline HTML page."""
