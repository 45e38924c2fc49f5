// Terminates the transaction of the untrusted query whose metadata is $metadata.
SHOW TRANSACTIONS YIELD transactionId AS id, metaData WHERE metaData.queryId = $metadata.queryId
TERMINATE TRANSACTIONS id YIELD message
RETURN message
