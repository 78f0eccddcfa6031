"""A LocalStack plugin for machines without Docker."""
