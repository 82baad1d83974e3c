"""The calls that a work item can make to its agent, under the names that Helix gives them."""
