//! `task_check`: whether the latest edit broke a running service.
