"""Mutation testing: do the unit tests notice small changes to the rules and the webhooks?"""
