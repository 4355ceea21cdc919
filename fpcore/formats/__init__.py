"""Readers and writers of captions, chats, label files, cut lists and exports."""
